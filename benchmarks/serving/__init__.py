"""demur beside other servers, on one bundle, under wrk."""
