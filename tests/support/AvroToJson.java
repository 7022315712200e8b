import io.apicurio.registry.utils.converter.AvroConverter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Passes each line of a file, in base64, through Connect's Avro converter and then its JSON one. */
public class AvroToJson {
    public static void main(String[] arguments) throws Exception {
        AvroConverter<Object> avro = new AvroConverter<>();
        avro.configure(Map.of(
                "apicurio.registry.url", arguments[0],
                "apicurio.registry.as-confluent", "true",
                "apicurio.registry.use-id", "contentId",
                "apicurio.registry.headers.enabled", "false"), false);
        JsonConverter json = new JsonConverter();
        json.configure(Map.of(), false);
        List<String> lines = new ArrayList<>();
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            SchemaAndValue read = avro.toConnectData("topic", Base64.getDecoder().decode(line));
            lines.add(new String(json.fromConnectData("topic", read.schema(), read.value()), StandardCharsets.UTF_8));
        }
        Files.write(Path.of(arguments[1]), lines);
        System.exit(0);
    }
}
