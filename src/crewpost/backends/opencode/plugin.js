// The plug-in by which opencode puts its tool calls to crewpost, and tells its usage and errors.

const url = process.env.CREWPOST_TOOLS_URL;
const token = process.env.CREWPOST_TOKEN;

/** Calls `Backend.hook`, and waits for as long as a person takes. It throws if the call fails. */
async function ask(event, input) {
  const params = { name: "hook", arguments: { event, input } };
  const response = await fetch(url, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${token}`,
      "Content-Type": "application/json",
      Accept: "application/json, text/event-stream",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
    timeout: false,
  });
  const { result } = await response.json();
  return JSON.parse(result.content[0].text);
}

/** Writes a notification among opencode's own, so that it arrives before the prompt's end. */
function tell(event, params) {
  const method = `_crewpost/${event}`;
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");
}

export const Crewpost = async () => {
  // An opencode that the member starts from its shell is no member.
  if (!url) return {};
  tell("loaded", {});
  return {
    "tool.execute.before": async ({ tool, callID }, { args }) => {
      const verdict = await ask("before_tool", { tool, id: callID, arguments: args });
      if (!verdict.allow) throw new Error(verdict.reason);
      if (verdict.arguments) {
        for (const name of Object.keys(args)) delete args[name];
        Object.assign(args, verdict.arguments);
      }
    },

    "tool.execute.after": async (_, result) => {
      const { notes } = await ask("after_tool", {});
      if (!notes) return;
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: notes });
      else result.output += `\n\n${notes}`;
    },

    "chat.params": async ({ model }) => {
      await ask("before_model", { model: model.api.id });
    },

    "shell.env": async (_, { env }) => {
      env.CREWPOST_TOOLS_URL = "";
      env.CREWPOST_TOKEN = "";
      env.OPENCODE_SERVER_PASSWORD = "";
      env.npm_config_fetch_retries = process.env.CREWPOST_NPM_RETRIES;
    },

    event: async ({ event: { type, properties } }) => {
      if (properties?.part?.type === "step-finish") tell("model_called", properties.part);
      if (properties?.status?.type === "retry") tell("retrying", properties.status);
      if (type === "session.error") tell("failed", properties.error);
    },
  };
};
