// Keeps a cell from ending while the watchdog stops its code, which would hit the driver or the next cell.
'use strict'

const { Atomics } = globalThis

/**
 * @typedef {object} Shared What the main thread and the watchdog both see.
 * @property {Int32Array} heard The serial number of the last interrupt of which the main thread has heard.
 * @property {Int32Array} ended The number of the last cell that has ended, or HELD.
 * @property {Int32Array} running The number of the cell whose code runs, or 0 if that is not known.
 */
const HELD = -1

/**
 * Reports false if the cell has ended already.
 * @param {Int32Array} ended
 * @param {number} count
 */
function hold(ended, count) {
  return Atomics.compareExchange(ended, 0, count - 1, HELD) === count - 1
}

/**
 * @param {Int32Array} ended
 * @param {number} count
 */
function release(ended, count) {
  Atomics.store(ended, 0, count - 1)
  Atomics.notify(ended, 0)
}

/**
 * Marks a cell as ended. If it is held, this call is what the watchdog stops.
 * @param {Int32Array} ended
 * @param {number} count
 */
function end(ended, count) {
  while (Atomics.compareExchange(ended, 0, count - 1, count) === HELD) Atomics.wait(ended, 0, HELD)
}

module.exports = { end, hold, release }
