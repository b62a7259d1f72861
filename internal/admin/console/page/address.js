// The page's address holds the chosen device and its time range, so that a view can be shared.

import { foreign, html } from "./dom.js";

// Returns device, and either range or from and to.
export const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const hashOf = (device) => `#${new URLSearchParams({ ...address(), device })}`;

export function chooseDevice(device) {
  location.hash = hashOf(device);
}

export function chooseTime(time) {
  location.hash = new URLSearchParams({ device: address().device, ...time });
}

export const deviceLink = (device, ...more) =>
  html("a", { href: hashOf(device), "data-key": device, "aria-current": device === address().device && "true" }, foreign(device), more);

// What was imported about a device.
export const nameAndSite = ({ name, site }) => (name || site) && html("span", { class: "note" }, " ", foreign([name, site].filter(Boolean).join(" · ")));
