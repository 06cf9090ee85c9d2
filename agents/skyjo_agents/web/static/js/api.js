// Calls to the server. A refusal is thrown with the server's own words and its status.

async function call(path, options) {
  let response;
  try {
    response = await fetch(`/api/${path}`, options);
  } catch (error) {
    throw options.signal.aborted ? error : new Error("the server does not answer: is skyjo play still running?");
  }
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { status: response.status });
  return reply;
}

export function get(path, signal) {
  return call(path, { signal });
}

export function post(path, content, signal) {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}
