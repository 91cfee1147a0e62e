// Usage: node trace-processor.js FOLDER TRACE QUERY...
//
// Loads a trace into the WebAssembly build of Perfetto's trace_processor that FOLDER holds, and prints a line for each
// query, each of which must give one text.
import { readFileSync } from "node:fs";
import { join } from "node:path";

const [folder, trace, ...queries] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const field = (tag, bytes) =>
  Buffer.concat([Buffer.from([...varint(tag * 8 + 2), ...varint(bytes.length)]), bytes]);

/** The length-delimited fields of a protobuf message that have `tag`. */
function fields(bytes, tag) {
  let at = 0;
  const read = () => (bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * read());
  const found = [];
  while (at < bytes.length) {
    const [key, length] = [read(), read()];
    if (key % 8 === 2 && key >> 3 === tag) found.push(bytes.subarray(at, at + length));
    if (key % 8 === 2) at += length;
  }
  return found;
}

// The engine takes itself for a web worker.
globalThis.self = globalThis;
globalThis.WorkerGlobalScope = Object;
globalThis.location = { href: "file:///" };
globalThis.XMLHttpRequest = class {
  open(_, name) {
    this.response = readFileSync(join(folder, name));
  }
  send() {}
};
const node = process;
globalThis.process = undefined;
(0, eval)(readFileSync(join(folder, "engine_bundle.js"), "utf8"));

setTimeout(() => {
  let replies = [];
  const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
  globalThis.onmessage({ data: port });
  const call = (method, ...args) => {
    replies = [];
    port.onmessage({ data: field(1, Buffer.concat([Buffer.from([16, method]), ...args])) });
    return fields(Buffer.concat(replies), 1);
  };
  const within = (messages, tag) => messages.flatMap((message) => fields(message, tag));
  const errors = within(within(call(1, field(101, readFileSync(trace))), 201), 2);
  call(2);
  for (const query of queries) {
    const results = within(call(3, field(103, field(1, Buffer.from(query)))), 203);
    errors.push(...within(results, 2));
    console.log(within(within(results, 3), 5).join("").replaceAll("\0", ""));
  }
  errors.forEach((error) => console.error(`${error}`));
  node.exitCode = errors.length;
});
