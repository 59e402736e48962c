export function recordJob(key, state = "ready") {
  console.log(key, state);
  return key;
}
