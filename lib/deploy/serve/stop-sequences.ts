/**
 * Ends a reply before its first stop sequence. It reads only the text that the user sees, since a stop such as "\n"
 * would otherwise break the agent's calls.
 */
export class StopFilter {
  /** What has been passed on. */
  text = "";
  stopped = false;
  private held = "";

  constructor(
    private readonly stops: readonly string[],
    private readonly onText?: (text: string) => void,
  ) {}

  private release(length: number): void {
    const delta = this.held.slice(0, length);
    this.held = this.held.slice(length);
    this.text += delta;
    if (delta) this.onText?.(delta);
  }

  write(text: string): void {
    if (this.stopped) return;
    this.held += text;
    const found = this.stops.map((stop) => this.held.indexOf(stop)).filter((index) => index >= 0);
    this.stopped = found.length > 0;
    // An ending that may be the start of a stop sequence waits for the text after it.
    let end = Math.max(0, this.held.length - Math.max(0, ...this.stops.map(({ length }) => length)));
    while (end < this.held.length && !this.stops.some((stop) => stop.startsWith(this.held.slice(end)))) end++;
    this.release(this.stopped ? Math.min(...found) : end);
  }

  end(): void {
    if (!this.stopped) this.release(this.held.length);
  }
}
