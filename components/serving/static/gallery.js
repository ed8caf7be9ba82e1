// The first few videos as pictures to choose from, shown until one is being watched.
import { $, element } from "../shared/common.js";

const SHOWN = 9;
const [WIDTH, HEIGHT] = [480, 270];
const PATIENCE_MS = 10000;

// The browser reads only a part of the file. One that it cannot play keeps a blank picture.
async function drawPoster(name, canvas) {
  const video = element("video", { muted: true, preload: "metadata", src: `media/${encodeURIComponent(name)}/video` });
  video.onloadedmetadata = () => (video.currentTime = Number.isFinite(video.duration) ? video.duration / 2 : 0);
  await new Promise((done) => [(video.onseeked = video.onerror = done), setTimeout(done, PATIENCE_MS)]);
  if (video.videoWidth) {
    const scale = Math.min(WIDTH / video.videoWidth, HEIGHT / video.videoHeight);
    const [width, height] = [scale * video.videoWidth, scale * video.videoHeight];
    canvas.getContext("2d").drawImage(video, (WIDTH - width) / 2, (HEIGHT - height) / 2, width, height);
  }
  video.removeAttribute("src");
  video.load();
}

export async function showGallery(names, choose) {
  const posters = names.slice(0, SHOWN).map((name) => [name, element("canvas", { width: WIDTH, height: HEIGHT })]);
  const button = ([name, canvas]) => element("button", { onclick: () => choose(name) }, canvas, element("span", {}, name));
  $("posters").replaceChildren(...posters.map(button));
  $("more").textContent = names.length > SHOWN ? `${names.length - SHOWN} more are in the list above.` : "";
  // One at a time, so that a question never waits for a connection.
  for (const poster of posters) await drawPoster(...poster);
}
