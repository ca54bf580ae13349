// An interrupt can stop a write anywhere, and a stream of Node.js would wait for ever for that write to end.
// So stdout and stderr are written at once, with no state. That also puts a cell's output in its pipe before it ends.
'use strict'

const fs = require('node:fs')
const process = require('node:process')
const { Atomics, Buffer, Reflect } = globalThis

const never = new Int32Array(new SharedArrayBuffer(4))

/**
 * @param {number} fd
 * @param {Uint8Array} data
 */
function writeAll(fd, data) {
  let written = 0
  do {
    try {
      written += fs.writeSync(fd, data, written)
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN') throw error
      Atomics.wait(never, 0, 0, 1) // a child that shares the pipe has made it non-blocking
    }
  } while (written < data.byteLength)
}

/** @type {Map<Function, number>} How often each callback is to be called. */
const due = new Map()

/**
 * The console gives every write the same callback, and a loop that prints must not queue it for each line.
 * @param {Function} callback
 */
function callLater(callback) {
  const times = due.get(callback) ?? 0
  if (times === 0) process.nextTick(callDue, callback)
  due.set(callback, times + 1)
}

/** @param {Function} callback */
function callDue(callback) {
  const times = due.get(callback) ?? 0
  due.delete(callback)
  for (let i = 0; i < times; i++) callback(null)
}

/**
 * Lets go of those who wait for a stream's end, but keeps the other sources that are piped to it, such as a worker.
 * @param {NodeJS.WriteStream} stream
 */
function announceEnd(stream) {
  /** @type {import('node:stream').Readable[]} */
  const sources = []
  const keep = (/** @type {(typeof sources)[0]} */ source) => sources.push(source)
  stream.on('unpipe', keep)
  stream.emit('finish')
  stream.emit('close')
  stream.off('unpipe', keep)
  for (const source of sources) if (source.readable) source.pipe(stream)
}

/** @param {NodeJS.WriteStream & { fd: number }} stream */
function writeDirectly(stream) {
  Reflect.get(stream, '_handle').setBlocking(true)
  stream.setMaxListeners(0) // a console.log that is stopped leaves its listener behind
  /**
   * @param {string | Uint8Array} chunk
   * @param {unknown[]} rest An encoding, a callback, or both.
   */
  stream.write = (chunk, ...rest) => {
    const encoding = /** @type {BufferEncoding | undefined} */ (rest.find((part) => typeof part === 'string'))
    const callback = rest.find((part) => typeof part === 'function')
    writeAll(stream.fd, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk)
    if (callback) callLater(callback)
    return true
  }
  /**
   * A pipeline ends its destination, which the next cell still needs.
   * @param {unknown[]} parts The arguments of write, each optional.
   */
  stream.end = (...parts) => {
    const callback = parts.find((part) => typeof part === 'function')
    if (parts[0] && parts[0] !== callback) Reflect.apply(stream.write, stream, parts)
    else if (callback) callLater(callback)
    process.nextTick(announceEnd, stream)
    return stream
  }
}

module.exports = { writeDirectly }
