// Renews a running job's facts in place. Reloading the page would take the keyboard's focus.
async function renew() {
  try {
    const response = await fetch(location.origin + location.pathname);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok && !fresh.getElementById("cancel")) return location.reload();
    for (const id of ["status", "progress"]) {
      document.getElementById(id).replaceWith(fresh.getElementById(id) ?? document.getElementById(id));
    }
  } catch {
    // The service may be restarting. The job outlives that.
  }
  setTimeout(renew, 1000);
}

setTimeout(renew, 1000);
