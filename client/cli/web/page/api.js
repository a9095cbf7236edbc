/** The server has found fault with what the user has typed. */
export class Refusal extends Error {}

export async function get(name, parameters = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(10000) });
  if (response.status === 400) throw new Refusal(await response.text());
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Calls `step` again and again, never twice at once and not in a hidden tab. The result has it called now. */
export function repeat(milliseconds, step) {
  let timer = null;
  let isRunning = false;
  let isDue = false;
  const run = async () => {
    isDue = isRunning;
    if (isRunning) return;
    clearTimeout(timer);
    isRunning = true;
    try {
      if (!document.hidden) await step();
    } finally {
      isRunning = false;
      timer = setTimeout(run, isDue ? 0 : milliseconds);
    }
  };
  return run;
}

export const envLink = (name) => `#/env?${new URLSearchParams({ name })}`;
export const messagesLink = (filters) => `#/messages?${new URLSearchParams(filters)}`;
