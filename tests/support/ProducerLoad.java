// Producers with Kafka's default settings. JavaProducerLoad in workloads.py runs this file.
//
// Arguments: a properties file, the topic, the number of producers, the size of a message, the number of messages and
// the rate. The last two are for all producers together, and -1 is no limit. Each line of input is a new rate, and the
// end of input ends the sending. Each line of output is an error, or the counts so far.

import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.serialization.ByteArraySerializer;

public class ProducerLoad {
    static final AtomicLong acknowledged = new AtomicLong();
    static volatile double rate;
    static volatile boolean stopping;
    static volatile long sent;
    static long total;
    static double due;

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Properties settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        String topic = arguments[1];
        byte[] value = new byte[Integer.parseInt(arguments[3])];
        total = Long.parseLong(arguments[4]);
        rate = Double.parseDouble(arguments[5]);

        List<Thread> senders = new ArrayList<>();
        List<Metric> throttles = new ArrayList<>();
        for (int n = 0; n < Integer.parseInt(arguments[2]); n++) {
            var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
            int partitions = producer.partitionsFor(topic).size();
            producer.metrics().forEach((name, metric) -> {
                if (name.name().equals("produce-throttle-time-max")) throttles.add(metric);
            });
            senders.add(new Thread(() -> send(producer, topic, partitions, value)));
        }
        Thread listener = new Thread(ProducerLoad::listen);
        listener.setDaemon(true);
        listener.start();
        due = now();
        senders.forEach(Thread::start);

        double longest = 0;
        for (boolean running = true; running; Thread.sleep(20)) {
            running = senders.stream().anyMatch(Thread::isAlive);
            for (Metric throttle : throttles) {
                double milliseconds = (Double) throttle.metricValue(); // of the last minute, or NaN
                if (milliseconds > longest) longest = milliseconds;
            }
            long delivered = acknowledged.get(); // read first, so that it never exceeds what was sent
            System.out.println("counts " + sent + " " + delivered + " " + longest / 1000);
        }
    }

    static void send(KafkaProducer<byte[], byte[]> producer, String topic, int partitions, byte[] value) {
        try (producer) {
            for (long n = 0; awaitTurn(value.length); n++) {
                producer.send(new ProducerRecord<>(topic, (int) (n % partitions), null, value), (stored, error) -> {
                    if (error == null) acknowledged.incrementAndGet();
                    else System.out.println("error " + error.toString().replace('\n', ' '));
                });
            }
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    /** Waits until the next message is due, and counts it. False when there is none. */
    static synchronized boolean awaitTurn(int size) throws InterruptedException {
        while (!stopping && sent != total) {
            double pace = rate;
            if (pace < 0 || (pace > 0 && now() >= due)) {
                if (pace > 0) due = Math.max(due, now() - 1) + size / pace; // makes up for a second's stall at most
                sent++;
                return true;
            }
            ProducerLoad.class.wait(5);
        }
        return false;
    }

    static void listen() {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> rate = Double.parseDouble(line));
        stopping = true;
    }

    static double now() {
        return System.nanoTime() / 1e9;
    }
}
