// The ids of a row's slots in a layout.

/** Return the first id of a new row, such as A1, with letters that none of `usedIds` has. */
export function selectFirstId(usedIds) {
  const prefixes = new Set([...usedIds].map((id) => id.replace(/\d+$/, "")));
  let rowIndex = 0;
  while (prefixes.has(formatLetters(rowIndex))) rowIndex++;
  return `${formatLetters(rowIndex)}1`;
}

/** Return A, B, ..., Z, AA, AB and so on for the `index` 0, 1, ... */
function formatLetters(index) {
  return (index >= 26 ? formatLetters(Math.floor(index / 26) - 1) : "") + String.fromCharCode(65 + (index % 26));
}

/** Return `count` ids that start with `firstId`, count up its trailing number, and skip `usedIds`. */
export function numberSlots(firstId, count, usedIds) {
  const [, prefix, digits] = String(firstId).match(/^(.*?)(\d{0,9})$/s);
  const ids = [firstId];
  for (let number = Number(digits || 1) + 1; ids.length < count; number++) {
    const id = prefix + String(number).padStart(digits.length, "0");
    if (!usedIds.has(id)) ids.push(id);
  }
  return ids;
}
