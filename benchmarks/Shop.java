import com.sun.net.httpserver.HttpServer;
import java.net.*;
import java.util.concurrent.*;

/** Shop NGINX_PORT: customers ask a server, whose handlers ask nginx and hand the result to a second pool. */
public class Shop {
    static ExecutorService pool(String name, int size) {
        return Executors.newFixedThreadPool(size, job -> new Thread(job, name));
    }

    static byte[] get(int port) throws java.io.IOException {
        try (var answer = URI.create("http://127.0.0.1:" + port + "/").toURL().openStream()) {
            return answer.readAllBytes();
        }
    }

    public static void main(String[] words) throws Exception {
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        var audit = Executors.newFixedThreadPool(60); // these have a number each in their names
        server.setExecutor(pool("http-exec", 150));
        server.createContext("/", request -> {
            byte[] page = get(Integer.parseInt(words[0]));
            audit.submit(() -> new String(page).repeat(2000).hashCode());
            request.sendResponseHeaders(200, page.length);
            request.getResponseBody().write(page);
            request.close();
        });
        server.start();
        var customers = pool("customer", 60);
        while (true) {
            customers.submit(() -> get(server.getAddress().getPort()));
            Thread.sleep((long) (15 * ThreadLocalRandom.current().nextExponential()));
        }
    }
}
