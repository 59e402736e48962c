// Sends a line to each TRANSPORT=ADDRESS argument, and prints whether that worked.
// The transport `cares` is TCP, after a look-up through c-ares in place of the C library.
import dgram from "node:dgram";
import { resolve4 } from "node:dns/promises";
import { once } from "node:events";
import net from "node:net";

async function sendLine(transport, address) {
  let [host, port] = address.split(":");
  if (transport === "udp") {
    const client = dgram.createSocket("udp4");
    return new Promise((resolve, reject) =>
      client.send("node\n", port, host, (error) => (error ? reject(error) : resolve())),
    ).finally(() => client.close());
  }
  if (transport === "cares") [host] = await resolve4(host);
  const client = net.connect(transport === "unix" ? { path: address } : { host, port });
  await once(client.end("node\n"), "finish");
  client.destroy();
}

for (const argument of process.argv.slice(2)) {
  await sendLine(...argument.split("=")).then(
    () => console.log("sent"),
    (error) => console.log(error.code === "ECONNREFUSED" ? "refused" : error.message),
  );
}
