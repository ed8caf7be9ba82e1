// The first few videos as pictures to choose from, shown until one is being watched.
import { $, element, request } from "../shared/common.js";

const SHOWN = 9;
const [WIDTH, HEIGHT] = [480, 270];
const PATIENCE_MS = 10000;

function drawFitted(canvas, picture, width, height) {
  const scale = Math.min(WIDTH / width, HEIGHT / height);
  canvas.getContext("2d").drawImage(picture, (WIDTH - scale * width) / 2, (HEIGHT - scale * height) / 2, scale * width, scale * height);
}

async function drawFromServer(media, canvas) {
  const [{ src }] = await request(`${media}/strip?number=0`);
  const still = element("img", { src });
  await still.decode();
  drawFitted(canvas, still, still.naturalWidth, still.naturalHeight);
}

// The browser reads only a part of the file. One that the server cannot decode either stays blank.
async function drawPoster(name, canvas) {
  const media = `media/${encodeURIComponent(name)}`;
  const video = element("video", { muted: true, preload: "metadata", src: `${media}/video` });
  video.onloadedmetadata = () => (video.currentTime = Number.isFinite(video.duration) ? video.duration / 2 : 0);
  await new Promise((done) => [(video.onseeked = video.onerror = done), setTimeout(done, PATIENCE_MS)]);
  if (video.videoWidth) drawFitted(canvas, video, video.videoWidth, video.videoHeight);
  else await drawFromServer(media, canvas).catch(() => {});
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
