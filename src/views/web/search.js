// What a search means, in the HTML report and in the SVGs.

/** @typedef {{matches: (text: string) => boolean, fault?: string}} Search */

/**
 * Case and the spaces around it are ignored, and text between slashes is a regular expression.
 * @param {string} query
 * @returns {Search | null} null if nothing is searched for
 */
export function parseSearch(query) {
  // A label that was cut short ends in an ellipsis.
  const text = query.trim().replace(/(?<=.)…$/, "");
  if (!text) return null;
  const source = /^\/(.+)\/$/.exec(text)?.[1];
  const lowerCase = text.toLowerCase();
  if (!source) return { matches: (it) => it.toLowerCase().includes(lowerCase) };
  try {
    const pattern = new RegExp(source, "i");
    return { matches: (it) => pattern.test(it) };
  } catch (error) {
    const reason = String(error).split(": ").at(-1)?.toLowerCase();
    return { matches: () => false, fault: `Bad regular expression: ${reason}` };
  }
}
