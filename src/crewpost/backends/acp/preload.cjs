// Node loads this before Gemini CLI or Qwen Code, so that crewpost hears of every model call.
//
// Over the protocol, both agents leave out the calls that choose a model, compress a conversation,
// search or fetch. Their statistics have all calls, and announce each change within the process.

const { EventEmitter } = require("node:events");

// The agent later takes over `process.stdout.write` for its own logging.
const write = process.stdout.write.bind(process.stdout);
const usersOptions = process.env.CREWPOST_NODE_OPTIONS;

function notify(method, params) {
  write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");
}

/** Only Qwen Code names the event that has changed its statistics. */
function tell({ metrics, event }) {
  // The member's commands are not to load this file. Until now, a launcher may have had to.
  if (usersOptions) process.env.NODE_OPTIONS = usersOptions;
  else delete process.env.NODE_OPTIONS;

  const call = event?.["event.name"]?.endsWith(".api_response") ? event : undefined;
  notify("_crewpost/statistics", { models: metrics.models, call });
}

if (process.argv.includes("--acp")) {
  notify("_crewpost/loaded", {});
  const emit = EventEmitter.prototype.emit;
  EventEmitter.prototype.emit = function (name, ...details) {
    if (name === "update" && details[0]?.metrics?.models) tell(details[0]);
    return emit.call(this, name, ...details);
  };
}
