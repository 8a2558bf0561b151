// The slots that three clicks on a map describe.

import { add, computeDistance, cross, divideRow, dot, scale, splitRow, subtract } from "./geometry.js";

const SLOT_WIDTH_M = 2.5;
const PARALLEL_SLOT_LENGTH_M = 6;
const MAX_PARALLEL_DEPTH_M = 3.5;
const MAX_SQUARED_SLANT = 0.1; // a new slot whose sides lean less than this tangent becomes a rectangle
const MAX_ROW_COUNT = 200;

/** Return the slots between the entrance `start` and `end`, with the rear corner `rear` behind `end`. */
export function buildSlots([start, end, rear], requestedCount) {
  const lengthM = computeDistance(start, end);
  const direction = scale(subtract(end, start), 1 / lengthM);
  let side = subtract(rear, end);
  const slantM = dot(side, direction);
  const depthM = Math.abs(cross(side, direction));
  if (!(depthM > 0)) return [[start, end, end, start]];
  if (Math.abs(slantM) < MAX_SQUARED_SLANT * depthM) side = subtract(side, scale(direction, slantM));
  const pitchM = depthM < MAX_PARALLEL_DEPTH_M ? PARALLEL_SLOT_LENGTH_M : (SLOT_WIDTH_M * Math.hypot(...side)) / depthM;
  const count = requestedCount ?? Math.min(MAX_ROW_COUNT, Math.max(1, Math.round(lengthM / pitchM)));
  return splitRow(divideRow([start, end, add(end, side), add(start, side)], count));
}
