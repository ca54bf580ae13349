// The pipes to the guest.
'use strict'

const fs = require('node:fs')
const net = require('node:net')
const process = require('node:process')
const { setImmediate } = require('node:timers')
const { Buffer, Map, Number } = globalThis

const REQUESTS = 3
const REPLIES = 4
const RECEIPTS = 6

/** @typedef {{ count: number, env: Map<string, string>, code: string }} Request */
/** @typedef {[name: string, content: string | Uint8Array]} Frame */

/** @param {(request: Request) => void} run */
function receive(run) {
  let pending = ''
  const socket = new net.Socket({ fd: REQUESTS, readable: true, writable: false })
  socket.setEncoding('utf8')
  socket.on('end', () => process.exit())
  socket.on('data', (chunk) => {
    pending += chunk
    const [count, , variables, ...rest] = pending.endsWith('\0') ? pending.slice(0, -1).split('\0') : []
    if (rest.length !== Number(variables) + 1) return
    pending = ''
    const code = rest.pop() ?? ''
    const env = new Map(rest.map((word) => [word.slice(0, word.indexOf('=')), word.slice(word.indexOf('=') + 1)]))
    // An interrupt unwinds the whole stack, which must not be this socket's.
    setImmediate(run, { count: Number(count), env, code })
  })
}

/** @param {Frame[]} frames */
function send(frames) {
  const parts = frames.flatMap(([name, content]) => {
    const data = Buffer.from(content)
    return [Buffer.from(`${name} ${data.length}\n`), data]
  })
  // A write to a pipe that blocks is one system call, so no interrupt can cut it short.
  fs.writevSync(REPLIES, [Buffer.concat(parts)])
}

/**
 * Returns once the guest has taken what a cell has displayed.
 * @param {number} count
 */
function awaitReceipt(count) {
  const receipt = Buffer.alloc(1)
  while (fs.readSync(RECEIPTS, receipt) > 0 && receipt[0] !== count % 256);
}

module.exports = { awaitReceipt, receive, send }
