import java.net.URI;
import java.net.http.*;

/** Posts each pair of arguments, a URL and a body, with the client's defaults. */
public class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int i = 0; i < arguments.length; i += 2) {
            var request = HttpRequest.newBuilder(URI.create(arguments[i]))
                .POST(HttpRequest.BodyPublishers.ofString(arguments[i + 1])).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
