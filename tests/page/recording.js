// Writes perf.data files whose every sample a test has chosen.

import { writeFileSync } from "node:fs";

const RECORD = { MMAP: 1, LOST: 2, COMM: 3, SAMPLE: 9, SWITCH: 14, EXTENSION: 65 };
const FEATURE = { CMDLINE: 11, FILE: 128, META_INFO: 129 };
const FILE_KIND = { ELF: 2, DEX: 3 };
const USER_MODE = 2;
/** IP, TID, TIME, CALLCHAIN, ID and PERIOD. */
const SAMPLE_TYPE = 0x167;
const SAMPLE_ID_ALL = 1 << 18;
const FUNCTION_SIZE = 256;
const LIBRARY_SIZE = 2 ** 28;

/** The type and config of each event. Other names get a raw event. */
const EVENTS = { "cpu-clock": [1, 0], "sched:sched_switch": [2, 1] };

export const MS = 1e6;

/** Little-endian bytes. */
class Bytes {
  buffer = Buffer.alloc(1024);
  length = 0;

  #claim(size) {
    if (this.length + size > this.buffer.length) {
      this.buffer = Buffer.concat([this.buffer], 2 * (this.length + size));
    }
    return (this.length += size) - size;
  }

  u32(...values) {
    for (const value of values) {
      const at = this.#claim(4);
      this.buffer.writeUInt32LE(value, at);
    }
    return this;
  }

  u64(...values) {
    for (const value of values) this.u32(value % 2 ** 32, Math.floor(value / 2 ** 32));
    return this;
  }

  /** With a NUL, and more of them up to a multiple of `alignment`. */
  text(text, alignment = 1) {
    const at = this.#claim(Math.ceil((Buffer.byteLength(text) + 1) / alignment) * alignment);
    this.buffer.write(text, at);
    return this;
  }

  get bytes() {
    return this.buffer.subarray(0, this.length);
  }
}

export class Recording {
  #data = new Bytes();
  #events;
  #meta;
  /** The address of each function by name, for each library by path. */
  #libraries = new Map();
  #processes = new Set();
  #command;

  constructor({ events = ["cpu-clock"], meta = {}, command = ["simpleperf", "record"] } = {}) {
    this.#command = command;
    this.#events = events.map((name, index) => [name, ...(EVENTS[name] ?? [4, index])]);
    this.#meta = { ...meta, event_type_info: this.#events.join("\n"), simpleperf_version: "test" };
  }

  #record(type, fill, { pid = 0, tid = 0, time = 0 } = {}, into = this.#data) {
    const start = into.length;
    fill(into.u32(type, USER_MODE));
    if (type !== RECORD.SAMPLE && type !== RECORD.EXTENSION) into.u32(pid, tid).u64(time, 1);
    into.buffer.writeUInt16LE(into.length - start, start + 6);
  }

  /** The address of a function, which is in /data/app/libapp.so unless told otherwise. */
  function(name, path = "/data/app/libapp.so") {
    if (!this.#libraries.has(path)) this.#libraries.set(path, new Map());
    const functions = this.#libraries.get(path);
    if (!functions.has(name)) functions.set(name, functions.size * FUNCTION_SIZE);
    return ([...this.#libraries.keys()].indexOf(path) + 1) * LIBRARY_SIZE + functions.get(name) + 8;
  }

  /** Where the first byte of a real file is mapped. Its symbols are its own. */
  file(path) {
    this.#libraries.set(path, new Map());
    return this.#libraries.size * LIBRARY_SIZE;
  }

  thread(pid, tid, name) {
    this.#processes.add(pid);
    this.#record(RECORD.COMM, (it) => it.u32(pid, tid).text(name, 8));
    return { pid, tid };
  }

  /** `stack` is outermost first, of names or addresses. */
  sample({ pid, tid }, time, weight, stack, event = 0) {
    const chain = stack.map((it) => (typeof it === "string" ? this.function(it) : it)).reverse();
    this.#record(RECORD.SAMPLE, (it) =>
      it
        .u64(chain[0])
        .u32(pid, tid)
        .u64(time, event + 1, weight, chain.length, ...chain),
    );
  }

  switchIn(thread, time) {
    this.#record(RECORD.SWITCH, () => {}, { ...thread, time });
  }

  section({ pid, tid }, title, start, end, isAsync = false) {
    this.#meta.sections = "true";
    const magic = Buffer.from("sect").readUInt32LE();
    this.#record(RECORD.EXTENSION, (it) =>
      it
        .u32(magic, isAsync ? 2 : 0)
        .u64(end, start)
        .u32(pid, tid)
        .text(title, 8),
    );
  }

  lose(count) {
    this.#record(RECORD.LOST, (it) => it.u64(1, count));
  }

  save(path) {
    const [maps, files, meta] = [new Bytes(), new Bytes(), new Bytes()];
    [...this.#libraries].forEach(([library, functions], index) => {
      for (const pid of this.#processes) {
        const fill = (it) =>
          it
            .u32(pid, pid)
            .u64((index + 1) * LIBRARY_SIZE, LIBRARY_SIZE, 0)
            .text(library, 8);
        this.#record(RECORD.MMAP, fill, {}, maps);
      }
      if (!functions.size) return;
      const start = files.length;
      const kind = library.endsWith(".vdex") ? FILE_KIND.DEX : FILE_KIND.ELF;
      files.u32(0).text(library).u32(kind).u64(0).u32(functions.size);
      for (const [name, address] of functions) files.u64(address).u32(FUNCTION_SIZE).text(name);
      if (kind === FILE_KIND.DEX) files.u32(1).u64(0);
      files.u64(0).buffer.writeUInt32LE(files.length - start - 4, start);
    });
    for (const [key, value] of Object.entries(this.#meta)) meta.text(key).text(value);
    const command = new Bytes().u32(this.#command.length);
    for (const word of this.#command) command.u32(Buffer.byteLength(word) + 1).text(word);

    const [HEADER_SIZE, ATTR_SIZE] = [104, 64];
    const count = this.#events.length;
    const attrsAt = HEADER_SIZE + 8 * count;
    const dataAt = attrsAt + (ATTR_SIZE + 16) * count;
    const dataSize = maps.length + this.#data.length;
    const head = new Bytes().u64(
      HEADER_SIZE,
      ATTR_SIZE + 16,
      attrsAt,
      dataAt - attrsAt,
      dataAt,
      dataSize,
      0,
      0,
    );
    head.u64(
      2 ** FEATURE.CMDLINE,
      0,
      2 ** (FEATURE.FILE - 128) + 2 ** (FEATURE.META_INFO - 128),
      0,
    );
    head.u64(...this.#events.map((_, index) => index + 1));
    this.#events.forEach(([, type, config], index) => {
      head.u32(type, ATTR_SIZE).u64(config, 1, SAMPLE_TYPE, 0, SAMPLE_ID_ALL, 0, 0);
      head.u64(HEADER_SIZE + 8 * index, 8);
    });
    const [features, index] = [[command, files, meta], new Bytes()];
    let at = dataAt + dataSize + 16 * features.length;
    for (const { length } of features) index.u64((at += length) - length, length);
    const parts = [head, maps, this.#data, index, ...features].map((it) => it.bytes);
    writeFileSync(path, Buffer.concat([Buffer.from("PERFILE2"), ...parts]));
  }
}
