/** An entry of EventBridge's PutEvents. */
export interface BusEntry {
  Source: string;
  DetailType: string;
  Detail: string;
}

export interface Bus {
  /** Resolves once the bus has accepted the entry, which does not prove that it will arrive. */
  send(entry: BusEntry): Promise<void>;
}
