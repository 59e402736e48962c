// Sends a line to each tcp=HOST:PORT argument, and prints whether that worked.
void main(String[] arguments) throws IOException {
    for (var argument : arguments) {
        var parts = argument.split("[=:]");
        try (var client = new Socket(parts[1], Integer.parseInt(parts[2]))) {
            client.getOutputStream().write("java\n".getBytes());
            IO.println("sent");
        } catch (ConnectException error) {
            IO.println("refused");
        }
    }
}
