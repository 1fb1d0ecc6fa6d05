for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement, table = heading.closest("table"), body = table.tBodies[0];
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const isNumeric = [...body.rows].some((row) => !isNaN(parseFloat(text(row))));
    const compare = (a, b) => {
      if (!isNumeric) return sign * text(a).localeCompare(text(b));
      const [x, y] = [a, b].map((row) => parseFloat(text(row)));
      return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
    };
    body.append(...[...body.rows].sort(compare));
  });
}
