// The worker's API. Addresses are relative, so the console also works under a proxy's prefix.

// Between polls, wait at least this many times as long as one takes.
const THRIFT = 25;

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export const agentPath = (name, rest = "") => `v1/agents/${encodeURIComponent(name)}${rest}`;
export const callPath = (runId, rest) => `v1/calls/${encodeURIComponent(runId)}${rest}`;

export async function request(path, { query = {}, body, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  let response;
  try {
    response = await fetch(search.size ? `${path}?${search}` : path, {
      method: body ? "POST" : "GET",
      headers: {
        Authorization: `Bearer ${token.get()}`,
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal,
    });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The worker cannot be reached.");
  }
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const { detail = `The worker answered ${response.status}.` } = await response.json().catch(() => ({}));
  const text = Array.isArray(detail)
    ? detail.map((fault) => `${fault.loc.at(-1)}: ${fault.msg}.`).join(" ")
    : detail;
  throw Object.assign(new Error(text), { status: response.status });
}

export const json = async (path, options) => (await request(path, options)).json();
export const blob = async (path, options) => (await request(path, options)).blob();

/** Repeats `step` until it returns false. It rests while the tab is hidden, and slows down if the worker is slow. */
export async function poll(signal, intervalMs, step, onError = reportError) {
  let lastMs = 0;
  while (!signal.aborted) {
    const began = performance.now();
    try {
      if ((await step()) === false) return;
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
    const tookMs = performance.now() - began;
    // The lesser of two, so that one slow answer does not freeze the page.
    const restMs = Math.max(intervalMs, Math.min(THRIFT * Math.min(tookMs, lastMs), 30_000));
    lastMs = tookMs;
    await new Promise((resume) => setTimeout(resume, restMs));
    if (document.hidden)
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
