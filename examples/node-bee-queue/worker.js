import { createTransport } from "nodemailer";
import { openBookings } from "./bookings.js";

const paymentsUrl = process.env.PAYMENTS_URL ?? "https://localhost:8443";
const mailer = createTransport(process.env.SMTP_URL ?? "smtp://127.0.0.1:2525");
const bookings = openBookings({ isWorker: true });

bookings.process(async ({ id, data: { email, seats } }) => {
  const response = await fetch(`${paymentsUrl}/charges`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ customer: email, cents: seats * 2500 }),
  });
  if (!response.ok) throw new Error(`charge for booking ${id}: HTTP ${response.status}`);
  await mailer.sendMail({ from: "tickets@example.com", to: email, subject: `Booking ${id}`, text: `${seats} seats` });
});

// Without this call, bee-queue never requeues the job of a dead worker.
bookings.checkStalledJobs(5000, (error) => error && console.error(error));
