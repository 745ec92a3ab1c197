{# The page's policy allows one script, so the dashboard's is joined to the report's. #}
{% include "output/tables.js" %}
{% include "dashboard.js" %}
