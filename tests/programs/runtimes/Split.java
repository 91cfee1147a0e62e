// Spends three quarters of its time in heavy, and the rest in light. With 0 rounds, it says that it is
// ready once it is warm, and goes on for ever.
public class Split {
    static long heavy(long x) {
        for (int i = 0; i < 30000; i++) x = x * x + i;
        return x;
    }

    static long light(long x) {
        for (int i = 0; i < 10000; i++) x = x * x + i;
        return x;
    }

    static long round(long x) {
        return light(heavy(x));
    }

    public static void main(String[] arguments) {
        long rounds = Long.parseLong(arguments[0]), x = 1;
        for (long i = 0; i < rounds || rounds == 0; i++) {
            if (i == 3000) System.out.println("ready");
            x = round(x);
        }
        System.out.println(x);
    }
}
