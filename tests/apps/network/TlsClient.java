import javax.net.ssl.SSLHandshakeException;

// Prints the property `kept`, and whether the certificate of the HTTPS URL in the argument is trusted.
void main(String[] arguments) throws IOException {
    IO.println(System.getProperty("kept"));
    try {
        URI.create(arguments[0]).toURL().openConnection().connect();
        IO.println("trusted");
    } catch (SSLHandshakeException error) {
        IO.println("untrusted");
    }
}
