"""The setting `hpa: size`: CPU requests from the total demand of a workload under an HPA."""
