// Starts Swagger UI.

// Showing more than this many bytes of text would freeze the tab.
const MOST_SHOWN = 300_000;
const SUFFIXES = { "application/json": "json", "text/csv": "csv", "text/html": "html", "image/svg+xml": "svg" };

// A large answer is offered as a download, as a binary one is.
async function fetchAnswer(url, request) {
  const response = await fetch(url, request);
  if (request.method !== "POST") return response;
  const body = await response.blob();
  const headers = new Headers(response.headers);
  if (body.size > MOST_SHOWN) {
    const suffix = SUFFIXES[body.type.split(";")[0]] ?? body.type.match(/png|arrow/)?.[0] ?? "txt";
    headers.set("content-disposition", `attachment; filename=answer.${suffix}`);
    headers.set("content-type", "application/octet-stream");
  }
  const answer = new Response(body, { status: response.status, statusText: response.statusText, headers });
  return Object.defineProperty(answer, "url", { value: response.url });
}

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#swagger-ui",
  deepLinking: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  // Colouring takes seconds for a few thousand lines.
  syntaxHighlight: false,
  requestInterceptor: (request) => Object.assign(request, { userFetch: fetchAnswer }),
});
