import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Till MILLISECONDS. A server whose request waits for a monitor, an auditor that waits for a lock of
 * java.util.concurrent, and two clerks that deadlock outside any request. It ends with its input.
 */
public class Till {
    interface Job {
        void run() throws Exception;
    }

    static final Object cache = new Object(), debits = new Object(), credits = new Object();
    static final ReentrantLock books = new ReentrantLock();
    static final CountDownLatch taken = new CountDownLatch(2), bothHalfway = new CountDownLatch(2);
    static long milliseconds, sales;

    public static void main(String[] words) throws Exception {
        milliseconds = Long.parseLong(words[0]);
        ServerSocket listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        start("cashier", () -> serve(listener.accept()));
        Socket client = new Socket(listener.getInetAddress(), listener.getLocalPort());
        ask(client);
        start("payer", () -> transfer(debits, credits));
        start("refunder", () -> transfer(credits, debits));
        Thread auditor = start("auditor", Till::audit);
        start("refresher", Till::refreshCache);
        start("bookkeeper", Till::closeBooks);
        taken.await();
        ask(client);
        auditor.join();
        System.out.println(ProcessHandle.current().pid());
        System.in.read();
        System.exit(0);
    }

    static Thread start(String name, Job job) {
        Thread thread = new Thread(() -> {
            try {
                job.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.start();
        return thread;
    }

    static void ask(Socket server) throws Exception {
        server.getOutputStream().write('\n');
        server.getInputStream().read();
    }

    static void serve(Socket client) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(client.getInputStream()));
        for (var answers = new PrintStream(client.getOutputStream()); lines.readLine() != null;) {
            checkout();
            answers.println();
        }
    }

    static void checkout() {
        synchronized (cache) {
            sales++;
        }
    }

    static void refreshCache() throws Exception {
        synchronized (cache) {
            taken.countDown();
            Thread.sleep(milliseconds);
        }
    }

    static void audit() throws Exception {
        taken.await();
        books.lock();
        books.unlock();
    }

    static void closeBooks() throws Exception {
        books.lock();
        taken.countDown();
        Thread.sleep(milliseconds);
        books.unlock();
    }

    static void transfer(Object from, Object to) throws Exception {
        synchronized (from) {
            bothHalfway.countDown();
            bothHalfway.await();
            synchronized (to) {
                sales--;
            }
        }
    }
}
