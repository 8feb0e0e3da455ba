// What both pages share: requests that carry the link's secret, and elements built from plain text.

export const token = location.hash.slice(1).replace(/[^0-9a-f]/g, "");
addEventListener("hashchange", () => location.reload());

/** The server understood, and said no. Any other failure is a lost connection, and worth another try. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** GET `path`, or POST `body` to it. Paths are relative, so a proxy may serve the study under a prefix. */
export async function request(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 10_000 : 60_000),
  });
  if (response.ok) return response;
  // A proxy's or a network portal's error page is not the server's answer, so it is no refusal.
  const { detail } = await response.json();
  if (response.status < 500 && detail) throw new Refusal(response.status, detail);
  throw new Error(`The server answered ${response.status}.`);
}

export const requestJson = async (path, body) => (await request(path, body)).json();

/** Repeat `attempt` until it works or is refused. */
export async function persist(attempt, onFailure) {
  for (let delay = 250; ; delay = Math.min(2 * delay, 4000)) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      onFailure();
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  }
}

export const byId = (id) => document.getElementById(id);

/** Strings among `children` become text nodes, so no name or comment can turn into markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function formatTime(seconds) {
  return new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
