import java.nio.charset.StandardCharsets;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

/** Prints the partition that the Java producer gives each key on standard input. */
public class Place {
    public static void main(String[] args) throws Exception {
        int partitions = Integer.parseInt(args[0]);
        for (String key : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
            System.out.println(BuiltInPartitioner.partitionForKey(key.getBytes(StandardCharsets.UTF_8), partitions));
        }
    }
}
