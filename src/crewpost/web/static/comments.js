// The user's comments on one task's diff. The browser keeps them until the task has been sent back.

const PREFIX = "crewpost review ";

/** A comment is { candidate, commit, path, side, number, code, text }, and `sentAs` once sent. */
export class Comments {
  #key;

  constructor(task) {
    this.#key = PREFIX + task;
  }

  static ofEveryTask() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return keys.map((key) => new Comments(key.slice(PREFIX.length)));
  }

  /** They are read anew each time, since another page may be showing the same task. */
  all() {
    return Object.values(this.#read());
  }

  /** A comment without text is removed. */
  put(comment) {
    const comments = this.#read();
    comments[idOf(comment)] = comment;
    if (!comment.text.trim()) delete comments[idOf(comment)];
    if (Object.keys(comments).length) {
      localStorage.setItem(this.#key, JSON.stringify(comments));
    } else {
      localStorage.removeItem(this.#key);
    }
  }

  #read() {
    return JSON.parse(localStorage.getItem(this.#key) ?? "{}");
  }
}

export function idOf({ candidate, commit, path, side, number }) {
  return JSON.stringify([candidate, commit, path, side, number]);
}

/** Where a comment belongs, in words that the user and the agent are both given. */
export function placeOf({ candidate, path, side, number }) {
  const line = side === "old" ? `removed line ${number}` : `line ${number}`;
  return `${candidate ? `Candidate ${candidate}, ` : ""}${path}, ${line}`;
}
