package e2b

var secretRoutes = family{}
