import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { openBookings } from "./bookings.js";

const bookings = openBookings({ isWorker: false });

createServer(async (request, response) => {
  if (request.method !== "POST" || request.url !== "/bookings") return response.writeHead(404).end();
  try {
    const { email, seats } = await json(request);
    const job = await bookings.createJob({ email, seats }).save();
    response.writeHead(202, { "Content-Type": "application/json" }).end(JSON.stringify({ id: job.id }));
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
}).listen(process.env.PORT ?? 3000, "127.0.0.1");
