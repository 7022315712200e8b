import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.server.policy.*;

/** Broker plug-ins that refuse what rented clusters refuse. */
public class Rented {
    /** No setting of segments or of the cleaner, and at most thirty days of retention. */
    public static class Policy implements CreateTopicPolicy, AlterConfigPolicy {
        public void validate(CreateTopicPolicy.RequestMetadata request) {
            if (!request.topic().startsWith("__")) check(request.configs());
        }
        public void validate(AlterConfigPolicy.RequestMetadata request) {
            if (!request.resource().name().startsWith("__")) check(request.configs());
        }
        public void configure(Map<String, ?> settings) {}
        public void close() {}

        private void check(Map<String, String> settings) {
            for (String name : settings.keySet())
                if (name.startsWith("segment.") || name.equals("min.cleanable.dirty.ratio"))
                    throw new PolicyViolationException(name + " cannot be set");
            if (Long.parseLong(settings.getOrDefault("retention.ms", "0")) > 30 * 86400000L)
                throw new PolicyViolationException("retention.ms is over 30 days");
        }
    }

    /** Takes a token that asks MSK for a connection under the tests' key. The signature is not checked. */
    public static class Tokens implements AuthenticateCallbackHandler {
        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}
        public void close() {}

        public void handle(Callback[] callbacks) {
            for (Callback callback : callbacks) {
                if (!(callback instanceof OAuthBearerValidatorCallback login)) continue;
                String token = login.tokenValue();
                String url = URLDecoder.decode(new String(Base64.getUrlDecoder().decode(token)), StandardCharsets.UTF_8);
                if (url.matches(".*Action=kafka-cluster:Connect.*Credential=MADEUP/\\d+/eu-west-1/kafka-cluster/.*"))
                    login.token(new BasicOAuthBearerToken(token, Set.of(), System.currentTimeMillis() + 900000, "role", null));
                else
                    login.error("invalid_token", null, null);
            }
        }
    }
}
