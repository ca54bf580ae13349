// Gives each copy of a sandbox random numbers of its own.
'use strict'

const fs = require('node:fs')
const path = require('node:path')
const process = require('node:process')
const { Math, String, Uint32Array, console } = globalThis

const COUNT = '/dev/sublet-copies'
// Node.js draws so many ahead.
const CACHED_UUIDS = 128
const CACHED_INTEGERS = 1024

const canBeCopied = fs.existsSync(COUNT)
// Not what the file says, since a copy may have been made while Node.js started.
let seen = '0\n'
let draw = Math.random

// V8's generator cannot be reseeded, and libraries keep the function that they have found.
if (canBeCopied) {
  Math.random = function random() {
    return draw()
  }
}

/** Does nothing unless the sandbox has been copied since the last call. */
function reseed() {
  const now = readCount()
  if (now === seen) return
  reseedOpenSSL()
  const { randomFillSync, randomInt, randomUUID } = require('node:crypto')
  for (let i = 0; i < CACHED_UUIDS; i++) randomUUID()
  for (let i = 0; i < CACHED_INTEGERS; i++) randomInt(2)
  draw = fractionsFrom(randomFillSync)
  seen = now
}

function readCount() {
  try {
    return canBeCopied ? fs.readFileSync(COUNT, 'utf8') : seen
  } catch {
    return seen // out of descriptors, most likely
  }
}

function reseedOpenSSL() {
  try {
    process.dlopen({ exports: {} }, path.join(__dirname, 'reseed-openssl.so'))
  } catch (error) {
    // It is no addon, so Node.js unloads it again once it has done its work.
    if (!String(error).includes('did not self-register')) console.error(`crypto may repeat in this copy: ${error}`)
  }
}

/** @param {(words: Uint32Array) => unknown} fill */
function fractionsFrom(fill) {
  const words = new Uint32Array(2048)
  let next = words.length
  return () => {
    if (next >= words.length) {
      fill(words)
      next = 0
    }
    next += 2
    return (((words[next - 2] ?? 0) >>> 11) * 2 ** 32 + (words[next - 1] ?? 0)) / 2 ** 53
  }
}

module.exports = { reseed }
