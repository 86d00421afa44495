// Calls to the public API. Addresses are relative, so that the page works under a proxy's root path.

export class Problem extends Error {
  constructor(document) {
    super(document.detail);
    Object.assign(this, document);
  }
}

export async function listMethods() {
  const contract = await (await fetch("openapi.json")).json();
  return contract["x-methods"];
}

export async function post(endpoint, { file, options, key }, accept, signal) {
  const body = new FormData();
  body.append("file", file);
  body.append("options", JSON.stringify(options));
  const headers = { Accept: accept, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(endpoint, { method: "POST", body, headers, signal });
  if (response.ok) return response;
  throw new Problem(await response.json().catch(() => ({ detail: `The service answered ${response.status}.` })));
}

export async function analyze(request, onProgress, signal) {
  const options = { ...request.options, include: ["report"] };
  const response = await post("analyze", { ...request, options }, "text/event-stream", signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (unread + part.value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      const [name, data] = event.split("\n").map((line) => line.slice(line.indexOf(": ") + 2));
      if (name === "result") return JSON.parse(data);
      if (name === "error") throw new Problem(JSON.parse(data));
      onProgress(JSON.parse(data));
    }
  }
  throw new Error("The connection broke before the result arrived.");
}

export function curlCommand({ file, options, key }) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const words = ["curl", quote(new URL("analyze", document.baseURI).href)];
  if (key) words.push('-H "Authorization: Bearer $AGRUPA_KEY"');
  words.push("-F", quote(`file=@"${file.name.replace(/["\\]/g, "\\$&")}"`));
  if (Object.keys(options).length) words.push("--form-string", quote(`options=${JSON.stringify(options)}`));
  return words.join(" ");
}
