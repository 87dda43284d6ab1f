for (const slider of document.querySelectorAll("[data-sets]")) {
  const apply = () => slider.closest("figure").style.setProperty(slider.dataset.sets, `${slider.value}%`);
  slider.addEventListener("input", apply);
  apply(); // a reloaded page keeps its sliders where they were
}

document.getElementById("copy").addEventListener("click", async ({ target }) => {
  const pipeline = document.getElementById("pipeline");
  getSelection().selectAllChildren(pipeline); // if the browser refuses the clipboard, the text is ready to copy
  await navigator.clipboard.writeText(pipeline.textContent);
  target.textContent = "Copied";
});
