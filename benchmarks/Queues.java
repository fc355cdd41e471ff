/** Queues PAIRS MILLISECONDS: in each pair of threads, one waits that long for a monitor, again and again. */
public class Queues {
    interface Job {
        void run() throws InterruptedException;
    }

    public static void main(String[] words) {
        for (int pair = Integer.parseInt(words[0]); pair > 0; pair--) {
            Object monitor = new Object();
            var taken = new java.util.concurrent.Semaphore(0);
            var served = new java.util.concurrent.Semaphore(0);
            repeat(() -> {
                synchronized (monitor) {
                    taken.release();
                    Thread.sleep(Long.parseLong(words[1]));
                }
                served.acquire();
            });
            repeat(() -> {
                taken.acquire();
                synchronized (monitor) {
                    served.release();
                }
            });
        }
    }

    static void repeat(Job job) {
        new Thread(() -> {
            try {
                while (true) {
                    job.run();
                }
            } catch (InterruptedException end) {
                Thread.currentThread().interrupt();
            }
        }).start();
    }
}
