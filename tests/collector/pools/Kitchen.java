import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Two fixed pools, of 5 and of 3. For each line, `light` or `full`, it gives them work and prints the line. */
public class Kitchen {
    public static void main(String[] words) throws Exception {
        ExecutorService cooks = Executors.newFixedThreadPool(5), waiters = Executors.newFixedThreadPool(3);
        for (Scanner orders = new Scanner(System.in); orders.hasNext();) {
            String order = orders.next();
            if (order.equals("full")) {
                CompletableFuture<Object> oven = new CompletableFuture<>();
                oven.completeOnTimeout("hot", 1200, TimeUnit.MILLISECONDS);
                List<Callable<Object>> dishes = new ArrayList<>();
                for (int dish = 0; dish < 8; dish++) {
                    dishes.add(() -> bake(oven));
                }
                cooks.invokeAll(dishes);
            }
            for (int dish = 0; dish < 20; dish++) {
                cooks.submit(Kitchen::stir);
                waiters.submit(Kitchen::stir);
                Thread.sleep(40);
            }
            System.out.println(order);
        }
        System.exit(0);
    }

    /** It parks on the very futex on which it waits for work. */
    static Object bake(CompletableFuture<Object> oven) throws Exception {
        return oven.get();
    }

    static Object stir() throws Exception {
        Thread.sleep(10);
        return null;
    }
}
