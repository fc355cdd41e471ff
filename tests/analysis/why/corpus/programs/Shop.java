import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.util.LinkedList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;

/** A server with four request threads. It prints its port, and its housekeeper reads chores from stdin. */
public class Shop {
    interface Action {
        void run() throws Exception;
    }

    static final Object prices = new Object(), customer = new Object(), merchant = new Object();
    static final List<Object> cache = new LinkedList<>();
    static long lookups;

    public static void main(String[] arguments) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 128);
        AtomicInteger workers = new AtomicInteger();
        server.setExecutor(Executors.newFixedThreadPool(
                4, task -> new Thread(task, "http-worker-" + workers.incrementAndGet())));
        route(server, "/price", Shop::price);
        route(server, "/stock", Shop::stock);
        route(server, "/pay", () -> transfer(customer, merchant));
        route(server, "/refund", () -> transfer(merchant, customer));
        server.start();
        new Thread(() -> run(Shop::housekeep), "housekeeper").start();
        System.out.println(server.getAddress().getPort());
    }

    static void route(HttpServer server, String path, Action action) {
        server.createContext(path, exchange -> {
            exchange.getRequestBody().close(); // or the connection is not kept alive
            run(action);
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
    }

    static void run(Action action) {
        try {
            action.run();
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static void price() {
        synchronized (prices) {
            lookups++;
        }
    }

    static void stock() throws Exception {
        var backend = URI.create(System.getProperty("backend")).toURL();
        try (var reply = backend.openConnection(Proxy.NO_PROXY).getInputStream()) {
            reply.readAllBytes();
        }
    }

    static void transfer(Object from, Object to) throws InterruptedException {
        synchronized (from) {
            Thread.sleep(15); // checks the balance
            synchronized (to) {
                lookups++;
            }
        }
    }

    static void housekeep() throws InterruptedException {
        for (Scanner chores = new Scanner(System.in); chores.hasNext(); System.out.println("done")) {
            switch (chores.next()) {
                case "refresh" -> {
                    int milliseconds = chores.nextInt();
                    synchronized (prices) {
                        Thread.sleep(milliseconds);
                    }
                }
                case "cache" -> {
                    for (int left = chores.nextInt(); left > 0; left--) {
                        cache.add(new Object());
                    }
                }
                case "collect" -> System.gc();
                default -> throw new IllegalArgumentException("no such chore");
            }
        }
    }
}
