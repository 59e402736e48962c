// Prints the seconds that each kind of wait took, on the monotonic and on the wall clock.
void measure(Callable<?> wait) throws Exception {
    long monotonic = System.nanoTime(), wall = System.currentTimeMillis();
    wait.call();
    IO.println((System.nanoTime() - monotonic) / 1e9 + " " + (System.currentTimeMillis() - wall) / 1e3);
}

void main() throws Exception {
    measure(() -> { Thread.sleep(60_000); return null; });
    measure(() -> { LockSupport.parkUntil(System.currentTimeMillis() + 60_000); return null; });
    measure(() -> Selector.open().select(60_000));
}
