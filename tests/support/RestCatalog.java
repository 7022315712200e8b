import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** Serves Apache Iceberg's REST catalog on loopback: java RestCatalog.java PORT FOLDER. */
public class RestCatalog {
    public static void main(String[] arguments) throws Exception {
        String folder = arguments[1];
        JdbcCatalog tables = new JdbcCatalog();
        tables.setConf(new Configuration());
        tables.initialize("tailrace", Map.of(
                "uri", "jdbc:sqlite:" + folder + "/catalog.db?busy_timeout=60000",
                "warehouse", "file://" + folder,
                "clients", "1"));
        ServletContextHandler routes = new ServletContextHandler();
        routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(tables))), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        server.setHandler(routes);
        server.start();
        server.join();
    }
}
