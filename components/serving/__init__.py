"""`reelseek deploy`: an agent over HTTP, and the page that puts questions to it."""
