import Queue from "bee-queue";

export function openBookings({ isWorker }) {
  const redis = { url: process.env.REDIS_URL ?? "redis://127.0.0.1:6379" };
  return new Queue("bookings", { redis, isWorker }).on("error", console.error);
}
