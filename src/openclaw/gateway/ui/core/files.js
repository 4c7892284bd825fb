export function save(blob, name) {
  const link = document.createElement("a");
  // With this type, no browser shows the file as a page of the gateway's origin.
  link.href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const fileName = (title) => title.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 80);
