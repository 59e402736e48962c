const sink = process.env.QUEUEQUAKE_SINK;

export async function effect(id) {
  const reply = sink && (await fetch(`${sink}/effect/${id}`, { method: "POST" }));
  if (reply && !reply.ok) throw new Error(`effect ${id}: ${reply.status}`);
}
