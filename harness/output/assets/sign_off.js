// The sheet prints alone from its button, and where the report was opened at #sign-off. Its type shrinks to fit one page.
"use strict";

{
  const marks = document.documentElement.classList;
  marks.toggle("sheet-alone", location.hash === "#sign-off");
  document.getElementById("sign-off-print").onclick = () => {
    marks.add("sheet-alone");
    print();
  };
  addEventListener("beforeprint", () => {
    const ROOM = 252 * 96 / 25.4; // in pixels, a little less than Letter leaves, which is shorter than A4
    const sheet = document.querySelector(".sheet");
    sheet.classList.add("measured");
    for (let points = 10; points >= 6.5; points -= 0.25) {
      sheet.style.setProperty("--on-paper", `${points}pt`);
      if (sheet.offsetHeight <= ROOM) break;
    }
    sheet.classList.remove("measured");
  });
  addEventListener("afterprint", () => marks.remove("sheet-alone"));
}
