// Calls to the public API. Addresses are relative, so that the page works under a proxy's root path.

export class Problem extends Error {
  constructor(document) {
    super(document.detail);
    Object.assign(this, document);
  }
}

let key = "";

export const hasKey = () => Boolean(key);

export function useKey(given) {
  key = given;
}

export async function listMethods() {
  const contract = await (await fetch("openapi.json")).json();
  return contract["x-methods"];
}

export async function post(endpoint, { file, options }, accept, signal) {
  const body = new FormData();
  body.append("file", file);
  body.append("options", JSON.stringify(options));
  const headers = { Accept: accept, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(endpoint, { method: "POST", body, headers, signal }).catch(() => {
    throw new Problem({ detail: "The service cannot be reached. Check your connection, and try again." });
  });
  if (response.ok) return response;
  const { status } = response;
  throw new Problem(await response.json().catch(() => ({ status, detail: `The service answered ${status}.` })));
}

// The answer, by way of events that tell how far the work has come.
export async function follow(endpoint, request, onProgress, signal) {
  const response = await post(endpoint, request, "text/event-stream", signal);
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
  throw new Problem({ detail: "The connection broke before the result arrived. Try again." });
}

// `origin` is the address of an example, which the user has no file of.
export function curlCommand({ file, options }, origin) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const address = (path) => quote(new URL(path, document.baseURI).href);
  const words = origin ? ["curl -sS", address(origin), "|"] : [];
  words.push("curl -sS", address("analyze"));
  if (key) words.push('-H "Authorization: Bearer $AGRUPA_KEY"');
  words.push("-F", quote(origin ? `file=@-;filename=${file.name}` : `file=@"${file.name.replace(/["\\]/g, "\\$&")}"`));
  if (Object.keys(options).length) words.push("--form-string", quote(`options=${JSON.stringify(options)}`));
  return words.join(" ");
}
