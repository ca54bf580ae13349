-- A key was closed only while a host named it. Now its own record says so, and deleting the host opens nothing.
UPDATE secrets
SET confinement = CASE confinement WHEN '{}' THEN '{"ssh_only":true}' ELSE '{"ssh_only":true,' || SUBSTR(confinement, 2) END
WHERE confinement NOT LIKE '%"sealed":true%'
  AND EXISTS (SELECT 1 FROM ssh_hosts WHERE ssh_hosts.project_id = secrets.project_id AND ssh_hosts.secret = secrets.name);
